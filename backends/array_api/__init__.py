"""Any namespace of the Array API standard, as a backend."""
