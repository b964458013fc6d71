"""Results as tables, plots and a page, and the folder that holds them."""
