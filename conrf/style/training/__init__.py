"""The parts of `conrf train`. Nothing here is imported to paint."""
