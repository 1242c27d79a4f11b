package eddy_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"testing"
	"time"

	"eddy.example/eddy"
	"eddy.example/eddy/internal/eddytest"
)

// An authority signs certificates.
type authority struct{ own tls.Certificate }

// certify returns a certificate of a new key, which signs it too if the signer is nil.
func certify(template *x509.Certificate, signer *tls.Certificate) tls.Certificate {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template.NotBefore, template.NotAfter = time.Now().AddDate(0, 0, -1), time.Now().AddDate(0, 0, 1)
	if signer == nil {
		signer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	signed := must(x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey))
	return tls.Certificate{Certificate: [][]byte{signed}, PrivateKey: key, Leaf: must(x509.ParseCertificate(signed))}
}

// All authorities have the same name, since a client withholds a certificate whose issuer the server has not named.
func newAuthority() authority {
	return authority{certify(&x509.Certificate{
		Subject: pkix.Name{CommonName: "authority"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil)}
}

func (a authority) clientCertificate(name string) tls.Certificate {
	return certify(&x509.Certificate{Subject: pkix.Name{CommonName: "client"}, DNSNames: []string{name}}, &a.own)
}

func writePEM(t *testing.T, kind string, der []byte) string {
	return writeFile(t, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

// serve starts a server whose certificate is for 127.0.0.1, and returns its address.
func (a authority) serve(t *testing.T, flags ...string) string {
	own := certify(&x509.Certificate{Subject: pkix.Name{CommonName: "server"}, IPAddresses: []net.IP{{127, 0, 0, 1}}}, &a.own)
	return eddytest.Start(t, append(flags,
		"--tls_cert="+writePEM(t, "CERTIFICATE", own.Leaf.Raw),
		"--tls_key="+writePEM(t, "PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(own.PrivateKey))),
	)...).Address
}

// config is for a client that trusts only this authority.
func (a authority) config(own ...tls.Certificate) *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(a.own.Leaf)
	return &tls.Config{RootCAs: roots, Certificates: own}
}

func TestTLSCarriesCallsOnlyToAServerThatIsTrusted(t *testing.T) {
	ctx, ca := t.Context(), newAuthority()
	address, token := ca.serve(t, tenantsFlag(t, "")), as("vision", eddy.RoleRun)
	client := connect(t, address, eddy.WithTLS(ca.config()), token)
	result := must(must(client.LoadText(ctx, doubleText)).Run(ctx, batch(ramp(200_000)...)))
	equal(t, floats(result.Outputs[0])[199_999], 399_998)

	misnamed := ca.config()
	misnamed.ServerName = "eddy.invalid"
	for _, security := range []eddy.Option{nil, eddy.WithTLS(nil), eddy.WithTLS(newAuthority().config()), eddy.WithTLS(misnamed)} {
		fails(t, errOf(eddy.Dial(ctx, address, security, token, once)), eddy.ErrUnavailable)
	}
	fails(t, errOf(eddy.Dial(ctx, address, eddy.WithTLS(ca.config()))), eddy.ErrUnauthenticated)
}

func TestACertificateAdmitsAClientAndNamesItUnlessATokenDoes(t *testing.T) {
	ctx, ca := t.Context(), newAuthority()
	address := ca.serve(t,
		"--tls_client_ca="+writePEM(t, "CERTIFICATE", ca.own.Leaf.Raw),
		tenantsFlag(t, `tenants { name: "robots" credentials { role: ROLE_RUN certificate_name: "trainer.invalid" } }`))
	listed := eddy.WithTLS(ca.config(ca.clientCertificate("trainer.invalid")))
	token := as("speech", eddy.RoleWatch)
	equal(t, identity(t, connect(t, address, listed)), "robots run")
	equal(t, identity(t, connect(t, address, listed, token)), "speech watch")

	unlisted := eddy.WithTLS(ca.config(ca.clientCertificate("other.invalid")))
	fails(t, errOf(eddy.Dial(ctx, address, unlisted)), eddy.ErrUnauthenticated)
	for _, config := range []*tls.Config{ca.config(), ca.config(newAuthority().clientCertificate("trainer.invalid"))} {
		fails(t, errOf(eddy.Dial(ctx, address, eddy.WithTLS(config), token, once)), eddy.ErrUnavailable)
	}
}
