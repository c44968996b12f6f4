//! Environment variables, as Kafka's container image reads them.

use crate::report::Origin;
use crate::sources::Assignment;

#[derive(Default)]
pub(crate) struct Environment {
    pub assignments: Vec<Assignment>,
    /// The variables that are meant for Kafka's start scripts and its JVM.
    pub for_java: Vec<String>,
    /// What the image formats an empty directory with.
    pub cluster_id: Option<String>,
}

impl Environment {
    pub fn read(variables: &[(String, String)]) -> Self {
        let mut environment = Self::default();
        for (variable, value) in variables {
            match variable.strip_prefix("KAFKA_") {
                Some(_) if is_service_link(variable, value) => {}
                Some(name) if is_for_java(name) => environment.for_java.push(variable.clone()),
                Some(name) => {
                    let origin = Origin::Variable(variable.clone());
                    environment.assignments.push(Assignment::new(origin, &key(name), value));
                }
                None if variable == "CLUSTER_ID" && !value.trim().is_empty() => {
                    environment.cluster_id = Some(value.trim().to_owned());
                }
                None => {}
            }
        }
        environment
    }
}

/// `_` stands for a dot, `__` for an underscore and `___` for a hyphen.
fn key(name: &str) -> String {
    name.to_ascii_lowercase().replace('_', ".").replace("...", "-").replace("..", "_")
}

fn is_for_java(name: &str) -> bool {
    matches!(name, "OPTS" | "VERSION" | "HOME" | "DEBUG")
        || name.ends_with("_OPTS")
        || ["JMX_", "LOG4J_", "TOOLS_LOG4J_"].iter().any(|prefix| name.starts_with(prefix))
}

/// Kubernetes gives every pod such variables for each service, so also for one named `kafka`.
fn is_service_link(variable: &str, value: &str) -> bool {
    let names_a_port = variable
        .split_once("_PORT_")
        .is_some_and(|(_, rest)| rest.starts_with(|c: char| c.is_ascii_digit()));
    names_a_port
        || variable.ends_with("_SERVICE_HOST")
        || variable.contains("_SERVICE_PORT")
        || (variable.ends_with("_PORT") && value.contains("://"))
}
