"""Text to text: an encoder-decoder with attention."""
