"""Text to text for mostly copied text: a tagger predicts an edit for each source token."""
