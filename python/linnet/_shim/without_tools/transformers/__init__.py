"""The one helper of this package that programs use to run models, rather than to make them."""
