"""A site's side of masking: its secrets, its ledger, and the steps that use them."""
