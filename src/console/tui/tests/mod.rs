mod fixture;
mod forms;
mod picking;
mod robustness;
mod screens;
mod viewer;
mod watching;
