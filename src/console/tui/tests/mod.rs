mod behaviour;
mod fixture;
mod robustness;
mod screens;
