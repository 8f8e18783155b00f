"""Tables in; typed columns and design matrices out."""
