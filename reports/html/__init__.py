"""The parts of the HTML report, with its templates, style and script."""
