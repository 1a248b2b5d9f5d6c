"""The public `Gallery`, which joins the files to the search."""
