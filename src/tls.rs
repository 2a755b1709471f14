//! The cryptography of every TLS connection.

use std::sync::{Arc, Once};

use rustls::crypto::ring::sign::any_supported_type;
use rustls::crypto::{CryptoProvider, KeyProvider};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::sign::{Signer, SigningKey};
use rustls::{SignatureAlgorithm, SignatureScheme};
use x509_parser::pem::Pem;

/// Comes before the first client is built.
pub(crate) fn set_up() {
    static DONE: Once = Once::new();
    DONE.call_once(|| {
        #[expect(
            deprecated,
            reason = "kube uses ring, and a second provider would only add build time"
        )]
        let ring = rustls::crypto::ring::default_provider();
        let provider = CryptoProvider {
            key_provider: &UnmatchedKeys,
            ..ring
        };
        // This fails only if a provider is installed already.
        let _ = provider.install_default();
    });
}

/// Whether the key is that of the first certificate. `None` if either cannot be read. Both are PEM.
pub(crate) fn is_pair(certificates: &[u8], key: &[u8]) -> Option<bool> {
    let key = any_supported_type(&PrivateKeyDer::from_pem_slice(key).ok()?).ok()?;
    let mut sections = Pem::iter_from_buffer(certificates).map_while(Result::ok);
    let first = sections.find(|it| it.label == "CERTIFICATE")?;
    Some(first.parse_x509().ok()?.public_key().raw == key.public_key()?.as_ref())
}

/// Keys that do not tell their public half. Given that, rustls looks for it in the client's
/// certificate, with a parser that refuses X.509 version 1, which `openssl x509 -req` writes.
#[derive(Debug)]
struct UnmatchedKeys;

#[derive(Debug)]
struct UnmatchedKey(Arc<dyn SigningKey>);

impl KeyProvider for UnmatchedKeys {
    fn load_private_key(
        &self,
        key: PrivateKeyDer<'static>,
    ) -> Result<Arc<dyn SigningKey>, rustls::Error> {
        Ok(Arc::new(UnmatchedKey(any_supported_type(&key)?)))
    }
}

impl SigningKey for UnmatchedKey {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        self.0.choose_scheme(offered)
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        self.0.algorithm()
    }
}
