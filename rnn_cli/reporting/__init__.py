"""What a run is shown as: its HTML report, an export with a model card, a row in a comparison."""
