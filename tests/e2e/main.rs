//! End-to-end tests: the `baton` program, seen from outside, on real control planes.
//!
//! All tests share one sandbox, each in a namespace of its own. A test that disturbs a cluster or
//! the controller takes the whole fleet first. See `docs/testing.md`.

mod harness;

mod aborting;
mod admission;
mod adoption;
mod announcements;
mod api_usage;
mod applications;
mod audit;
mod autoscaling;
mod bad_input;
mod blocks;
mod budgets;
mod charts;
mod cluster_policy;
mod commands;
mod crashes;
mod credentials;
mod dashboard;
mod deleting;
mod deploying;
mod drift;
mod duplicates;
mod endpoint_watch;
mod fleet;
mod forcing;
mod gates;
mod gateway;
mod handover;
mod health;
mod hooks;
mod hub_loss;
mod in_place;
mod installation;
mod kept;
mod leadership;
mod live_config;
mod neighbours;
mod nesting;
mod networks;
mod node;
mod offline;
mod outages;
mod overrides;
mod pinned_config;
mod placement;
mod queries;
mod random_operator;
mod readiness;
mod redaction;
mod refusals;
mod reload;
mod requests;
mod sandbox;
mod shared_objects;
mod status;
mod steps;
mod stored_state;
mod surface;
mod throttling;
mod traffic;
mod under_load;
mod upgrade;
