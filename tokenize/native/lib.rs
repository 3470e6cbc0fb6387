//! The root of libtokenizers.a. third_party/tokenizers/build.sh puts the Go binding's own source beside it, as binding.rs.

pub mod binding;
mod chat_template;
