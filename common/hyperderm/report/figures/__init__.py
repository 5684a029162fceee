"""The report's figures. Each function takes numbers and names, and returns SVG."""
