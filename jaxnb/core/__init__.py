"""What the model families share: the Dataset, configs, counting, sorting and binning."""
