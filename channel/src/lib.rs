//! Shared-memory rings between a job's ranks and their daemon.
