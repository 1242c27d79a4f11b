"""Certificates for servers and clients on loopback."""

import subprocess


def write_certificate(cert, key, name, alternatives=None, signer=()):
    """`signer` is an authority's certificate and key. Without them it signs itself, and can sign others."""
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc"]
    command += ["-subj", f"/CN={name}", "-keyout", key, "-out", cert]
    if signer:
        command += ["-CA", signer[0], "-CAkey", signer[1], "-addext", "basicConstraints=CA:FALSE"]
    if alternatives:
        command += ["-addext", f"subjectAltName={alternatives}"]
    subprocess.run(command, check=True, capture_output=True)
