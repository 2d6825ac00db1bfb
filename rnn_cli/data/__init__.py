"""IMDB and users' files in, a `Corpus` out. `corpus` joins the other modules."""
