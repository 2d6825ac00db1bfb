"""What the network is given for each token. `featurizer.py` joins the features."""
