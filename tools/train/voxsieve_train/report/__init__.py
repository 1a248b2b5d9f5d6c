"""Tables and plots, and the forms that they take: text, SVG and one HTML page."""
