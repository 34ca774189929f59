//! Every kind of registry through the library's `Remote`, against real git, the real server and real sockets.

mod crashes;
mod faults;
mod reading;
mod registry;
mod routes;
mod script;
mod store_faults;
mod writing;
