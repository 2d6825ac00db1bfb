"""Texts in, the model's input tensor out. `encoder` joins the other modules."""
