//! Reading the controllers' certificates. No I/O.

use std::time::Duration;

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use x509_parser::pem::parse_x509_pem;

use super::facts::Facts;
use crate::diagnostic::Diagnostic;
use crate::hash::sha256;

const RENEWAL_PERIOD: Duration = Duration::from_hours(90 * 24);
const WARNING_PERIOD: SignedDuration = SignedDuration::from_hours(30 * 24);

#[derive(Clone, Debug, PartialEq)]
pub struct Expiry {
    pub host: String,
    pub file: String,
    pub time: Timestamp,
    /// Rotation does not renew these.
    pub is_authority: bool,
}

impl Expiry {
    /// The first of a controller's certificates to expire, and the first of its authorities.
    pub fn earliest(host: &str, facts: &Facts) -> Vec<Self> {
        let read = |(file, pem): (&String, &String)| {
            let (_, pem) = parse_x509_pem(pem.as_bytes()).ok()?;
            let certificate = pem.parse_x509().ok()?;
            Some(Self {
                host: host.to_owned(),
                file: file.clone(),
                time: Timestamp::from_second(certificate.validity().not_after.timestamp()).ok()?,
                is_authority: certificate.is_ca(),
            })
        };
        let mut all: Vec<_> = facts.certificates.iter().filter_map(read).collect();
        all.sort_by_key(|expiry| (expiry.is_authority, expiry.time));
        all.dedup_by_key(|expiry| expiry.is_authority);
        all
    }

    pub fn date(&self) -> String {
        self.time.strftime("%Y-%m-%d").to_string()
    }

    /// One that is meant to be short-lived is due in its last quarter, or it would always be.
    pub fn is_due(&self, lifetime: Duration, now: Timestamp) -> bool {
        !self.is_authority && self.time <= now + RENEWAL_PERIOD.min(lifetime / 4)
    }

    pub fn warning(&self, now: Timestamp) -> Option<Diagnostic> {
        let left = self.time.duration_since(now);
        if left > WARNING_PERIOD {
            return None;
        }
        let verb = if left.is_positive() {
            "expires"
        } else {
            "expired"
        };
        let Self { host, file, .. } = self;
        let message = format!("the certificate {file} on {host} {verb} on {}", self.date());
        Some(Diagnostic::warning(message).help(match self.is_authority {
            true => {
                "it is a certificate authority, which stackctl cannot renew; replace it by hand"
            }
            false => "run `stackctl cluster certificate rotate`",
        }))
    }
}

/// What a joining node knows the cluster by.
pub(super) fn public_key_hash(authority: &str) -> Result<String> {
    let damaged = "the controller's /etc/kubernetes/pki/ca.crt is damaged";
    let (_, pem) = parse_x509_pem(authority.as_bytes()).ok().context(damaged)?;
    let certificate = pem.parse_x509().context(damaged)?;
    let digest = sha256(certificate.public_key().raw);
    Ok(format!("sha256:{digest}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn certificate(month: u8, is_authority: bool) -> String {
        let mut parameters = rcgen::CertificateParams::default();
        parameters.not_after = rcgen::date_time_ymd(2031, month, 1);
        if is_authority {
            parameters.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        }
        let key = rcgen::KeyPair::generate().unwrap();
        parameters.self_signed(&key).unwrap().pem()
    }

    #[test]
    fn a_certificate_is_due_ninety_days_before_or_in_its_last_quarter() {
        let day = Duration::from_hours(24);
        let is_due = |lifetime: u32, left: u32, is_authority| {
            let (host, file) = (String::new(), String::new());
            let time = Timestamp::UNIX_EPOCH + day * left;
            let expiry = Expiry {
                host,
                file,
                time,
                is_authority,
            };
            expiry.is_due(day * lifetime, Timestamp::UNIX_EPOCH)
        };
        assert!(is_due(365, 90, false) && !is_due(365, 91, false));
        assert!(is_due(20, 5, false) && !is_due(20, 6, false));
        assert!(!is_due(365, 1, true));
    }

    #[test]
    fn warns_of_the_first_to_expire_from_thirty_days_before() {
        let mut facts = Facts::default();
        for (file, month) in [("admin.conf", 6), ("apiserver.crt", 5), ("ca.crt", 9)] {
            facts
                .certificates
                .insert(file.into(), certificate(month, file == "ca.crt"));
        }
        let warnings = |day: &str| -> Vec<_> {
            let now = format!("2031-{day}T12:00:00Z").parse().unwrap();
            let all = Expiry::earliest("cp-1", &facts);
            all.iter()
                .filter_map(|expiry| expiry.warning(now))
                .collect()
        };

        assert_eq!(warnings("03-31"), []);
        let soon = warnings("04-01");
        assert_eq!(soon.len(), 1);
        assert_eq!(
            soon[0].message,
            "the certificate apiserver.crt on cp-1 expires on 2031-05-01"
        );
        assert!(soon[0].help[0].contains("certificate rotate"));
        let late = warnings("08-20");
        assert!(late[0].message.contains("expired on 2031-05-01"));
        assert!(late[1].help[0].contains("cannot renew"));
    }
}
