"""From a folder, zip or video to photos whose poses can be trusted."""
