"""What server and sites must work out alike: sampling rates and random seeds."""
