mod fixture;
mod forms;
mod links;
mod picking;
mod robustness;
mod screens;
mod viewer;
mod watching;
