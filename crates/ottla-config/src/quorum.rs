//! Makes sure that the settings describe a cluster of this node alone.
//!
//! A node that was meant to join others, and started by itself instead, would acknowledge
//! records that its cluster never sees.

use crate::listeners::{self, Listeners, parse_address};
use crate::loader::Loader;
use crate::report::Notice;

const ROLES: &str = "process.roles";
const VOTERS: &str = "controller.quorum.voters";
const BOOTSTRAP: &str = "controller.quorum.bootstrap.servers";
const ALONE: &str = "clusters of several nodes are not built yet";

pub(crate) fn check(loader: &mut Loader, node_id: i32, listeners: &Listeners) {
    if loader.settings.list(ROLES).len() != 2 {
        loader.reject(ROLES, format!("must be broker,controller: {ALONE}"));
    }

    let voters = loader.parse_each(VOTERS, "id@host:port", |text| {
        let (id, address) = text.split_once('@')?;
        remote_address(address).and(id.parse::<i32>().ok())
    });
    if loader.are_sound(&["node.id", "broker.id"]) && !voters.is_empty() && voters != [node_id] {
        loader.reject(VOTERS, format!("must name only this node, whose id is {node_id}: {ALONE}"));
    }

    let servers = loader.parse_each(BOOTSTRAP, "host:port", remote_address);
    if loader.are_sound(listeners::KEYS)
        && !servers.iter().all(|(host, port)| is_this_node(listeners, host, *port))
    {
        let reason = "must name only this node's controller listener, by a host and port from \
                      listeners or advertised.listeners";
        loader.reject(BOOTSTRAP, format!("{reason}: {ALONE}"));
    }

    if !listeners.controllers.is_empty() {
        let names = listeners.controllers.iter().map(|listener| listener.name.clone()).collect();
        loader.note(Notice::ControllerListenersClosed { names });
    }
}

fn remote_address(text: &str) -> Option<(String, u16)> {
    parse_address(text).filter(|(host, _)| !host.is_empty())
}

/// Judges by the settings alone: what a name resolves to can change after the check.
fn is_this_node(listeners: &Listeners, host: &str, port: u16) -> bool {
    let is_host = |own: &str| own.eq_ignore_ascii_case(host) || is_local(own) && is_local(host);
    let mut client_hosts = listeners.clients.iter().filter_map(|client| client.advertised.as_ref());
    let is_this_machine = is_local(host) || client_hosts.any(|(own, _)| is_host(own));
    listeners.controllers.iter().any(|listener| {
        let listens = listener.host.as_deref().map_or(is_this_machine, is_host);
        let advertised = listener.advertised.as_ref();
        (listens && listener.port == port)
            || advertised.is_some_and(|(own, own_port)| is_host(own) && *own_port == port)
    })
}

/// Other loopback addresses do not count: they are how several nodes share one machine.
fn is_local(host: &str) -> bool {
    ["localhost", "127.0.0.1", "::1", "0.0.0.0"].iter().any(|name| name.eq_ignore_ascii_case(host))
}
