//! Listeners: where each listens, what it advertises, and whether we can serve its protocol.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use crate::loader::Loader;
use crate::report::Shown;
use crate::table::{NO_SECURE_LISTENERS, SECURITY_PROTOCOLS};

const LISTENERS: &str = "listeners";
const ADVERTISED: &str = "advertised.listeners";
const PROTOCOL_MAP: &str = "listener.security.protocol.map";
const CONTROLLER_NAMES: &str = "controller.listener.names";
const INTER_BROKER_NAME: &str = "inter.broker.listener.name";

/// The settings that decide which listeners there are.
pub(crate) const KEYS: &[&str] = &[LISTENERS, ADVERTISED, CONTROLLER_NAMES];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listener {
    /// In upper case.
    pub name: String,
    /// A name or an IP address, without brackets. `None` is every address of the machine.
    pub host: Option<String>,
    /// 0 is any free port.
    pub port: u16,
    /// `None` only for a wildcard that was given no address. Port 0 stands for the port that
    /// was bound. [`Listener::address_for`] resolves both.
    pub advertised: Option<(String, u16)>,
}

impl Listener {
    /// The host and port to tell a client whose connection ends, on our side, at `reached`.
    pub fn address_for(&self, reached: SocketAddr) -> (String, u16) {
        match &self.advertised {
            Some((host, 0)) => (host.clone(), reached.port()),
            Some(advertised) => advertised.clone(),
            None => (reached.ip().to_canonical().to_string(), reached.port()),
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let (name, address) = text.split_once("://").filter(|(name, _)| is_name(name))?;
        let (host, port) = parse_address(address)?;
        let host = Some(host).filter(|host| !host.is_empty() && !is_unspecified(host));
        let advertised = host.clone().map(|host| (host, port));
        Some(Self { name: name.to_ascii_uppercase(), host, port, advertised })
    }

    /// Kafka lets two listeners share a port if one has an IPv4 address and one an IPv6 address.
    fn clashes_with(&self, other: &Self) -> bool {
        let is_ipv4 = |listener: &Self| Some(ip(listener.host.as_ref()?)?.is_ipv4());
        let apart = matches!((is_ipv4(self), is_ipv4(other)), (Some(a), Some(b)) if a != b);
        self.port != 0 && self.port == other.port && !apart
    }
}

#[derive(Default)]
pub(crate) struct Listeners {
    pub clients: Vec<Listener>,
    pub controllers: Vec<Listener>,
}

impl Listeners {
    pub fn load(loader: &mut Loader) -> Self {
        const FORM: &str = "NAME://host:port, with a port up to 65535 and an IPv6 host in brackets";
        let mut all = loader.parse_each(LISTENERS, FORM, Listener::parse);
        let advertised = loader.parse_each(ADVERTISED, FORM, |text| {
            let (name, address) = text.split_once("://")?;
            Some((name.to_ascii_uppercase(), parse_address(address)?))
        });
        let protocols = parse_protocols(loader);
        let mut controller_names = loader.settings.list(CONTROLLER_NAMES);
        controller_names.iter_mut().for_each(|name| name.make_ascii_uppercase());
        if !loader.are_sound(&[LISTENERS, CONTROLLER_NAMES]) {
            return Self::default();
        }

        check_distinct(loader, &all);
        advertise(loader, &mut all, &advertised);
        if loader.are_sound(&[PROTOCOL_MAP]) {
            for Listener { name, .. } in &all {
                check_protocol(loader, name, protocols.get(name), controller_names.contains(name));
            }
        }
        for name in controller_names.iter().filter(|name| !has(&all, name)) {
            loader.reject(CONTROLLER_NAMES, not_a_listener(name));
        }
        let (controllers, clients): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|listener| controller_names.contains(&listener.name));
        if clients.is_empty() {
            loader.reject(LISTENERS, format!("must have one that is not in {CONTROLLER_NAMES}"));
        }
        if let Some(name) = loader.settings.text(INTER_BROKER_NAME)
            && !has(&clients, &name.to_ascii_uppercase())
        {
            loader.reject(INTER_BROKER_NAME, "must name a listener that is not a controller's");
        }
        Self { clients, controllers }
    }
}

fn parse_protocols(loader: &mut Loader) -> BTreeMap<String, String> {
    let form = format!("NAME:PROTOCOL, with a protocol of {}", SECURITY_PROTOCOLS.join(", "));
    let pairs = loader.parse_each(PROTOCOL_MAP, &form, |text| {
        let text = text.to_ascii_uppercase();
        let (name, protocol) = text.split_once(':')?;
        let (name, protocol) = (name.trim(), protocol.trim());
        SECURITY_PROTOCOLS.contains(&protocol).then(|| (name.to_owned(), protocol.to_owned()))
    });
    let protocols: BTreeMap<_, _> = pairs.iter().cloned().collect();
    if pairs.iter().any(|(name, protocol)| protocols[name] != *protocol) {
        loader.reject(PROTOCOL_MAP, "must give each listener one protocol");
    }
    protocols
}

fn check_distinct(loader: &mut Loader, all: &[Listener]) {
    for (index, listener) in all.iter().enumerate() {
        let Listener { name, port, .. } = listener;
        if has(&all[..index], name) {
            loader.reject(LISTENERS, format!("each needs its own name, but {name} repeats"));
        } else if all[..index].iter().any(|earlier| earlier.clashes_with(listener)) {
            loader.reject(LISTENERS, format!("each needs its own port, but {port} repeats"));
        }
    }
}

fn advertise(loader: &mut Loader, all: &mut [Listener], advertised: &[(String, (String, u16))]) {
    for (index, (name, (host, port))) in advertised.iter().enumerate() {
        let Some(listener) = all.iter_mut().find(|listener| listener.name == *name) else {
            loader.reject(ADVERTISED, not_a_listener(name));
            continue;
        };
        let port = if *port == 0 { listener.port } else { *port };
        if advertised[..index].iter().any(|(earlier, _)| earlier == name) {
            loader.reject(ADVERTISED, format!("must give {name} one address"));
        } else if is_unspecified(host) || (host.is_empty() && port != listener.port) {
            let reason = format!(
                "{name} needs a host that clients can connect to; \
                 leave it out to tell each client the address that it reached"
            );
            loader.reject(ADVERTISED, reason);
        } else if !host.is_empty() {
            listener.advertised = Some((host.clone(), port));
        }
    }
}

fn check_protocol(loader: &mut Loader, name: &str, protocol: Option<&String>, controller: bool) {
    let is_mapped_by_user = loader.settings.given(PROTOCOL_MAP).is_some();
    match protocol {
        Some(protocol) if protocol == "PLAINTEXT" => {}
        Some(protocol) => {
            loader.reject(LISTENERS, format!("{name} uses {protocol}: {NO_SECURE_LISTENERS}"));
        }
        None if controller && !is_mapped_by_user => {}
        None => {
            let reason = format!("{name} needs a protocol: add {name}:PLAINTEXT to {PROTOCOL_MAP}");
            loader.reject(LISTENERS, reason);
        }
    }
}

fn has(listeners: &[Listener], name: &str) -> bool {
    listeners.iter().any(|listener| listener.name == name)
}

fn not_a_listener(name: &str) -> String {
    format!("may name only what is in {LISTENERS}, and {} is not", Shown(name))
}

/// Splits `host:port`, `[ipv6]:port` or `:port`.
pub(crate) fn parse_address(text: &str) -> Option<(String, u16)> {
    let (host, port) = text.rsplit_once(':')?;
    let bare = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
    let (address, zone) = bare.split_once('%').unwrap_or((bare, ""));
    let is_ipv6 = address.parse::<Ipv6Addr>().is_ok() && (zone.is_empty() || is_name(zone));
    (host.is_empty() || is_name(host) || is_ipv6).then_some((bare.to_owned(), port.parse().ok()?))
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|b| b.is_ascii_alphanumeric() || b"-._".contains(&b))
}

fn is_unspecified(host: &str) -> bool {
    ip(host).is_some_and(|ip| ip.is_unspecified())
}

fn ip(host: &str) -> Option<IpAddr> {
    host.parse().ok().map(|ip: IpAddr| ip.to_canonical())
}
