"""`noema ui`: a web page on loopback. Each topic has a module, and `server` joins them."""
