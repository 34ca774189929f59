mod faults;
mod reading;
mod writing;
