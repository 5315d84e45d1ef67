"""Tests of `cuwheel combine`, which joins the builds of one release into one wheel."""
