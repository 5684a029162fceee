"""Getting a sum from the sites, in the clear or under secure aggregation."""
