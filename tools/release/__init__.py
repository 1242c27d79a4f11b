"""Makes what Eddy ships as: wheels, the server's archive and images. Run it with ./dev package or ./dev image."""
