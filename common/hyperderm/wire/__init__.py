"""The one exchange: the server broadcasts a request, and learns the sum of the sites' answers."""
