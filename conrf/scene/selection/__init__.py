"""Selecting part of a scene by a phrase, clicks or a mask.

Once for each scene (`build`), SAM outlines everything in a few views (`proposals`), the outlines are joined across
the views into 3D regions (`join`), and CLIP describes each region (`windows`). A phrase (`naming`) or a click
(`clicks`) then picks among the `regions`, and the views vote on each point of the surface (`sight`).
"""
