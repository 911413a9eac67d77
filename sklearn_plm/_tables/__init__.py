"""Users' tables and their columns, whatever holds them."""
