"""A real federation on a stock `flower-superlink`, through Flower's public API alone."""
