"""The library: settings, taxonomy, data, network, metrics and wire format."""
