"""From a scene, styles and cameras to frames: a few key views are painted, then carried to every frame."""
