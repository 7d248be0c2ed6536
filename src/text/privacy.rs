//! Strings that say what they hold, so that redaction goes by type.
//!
//! Each is a plain string in JSON. Facts and questions hold no bare `String`: redaction would
//! blank one, and a test refuses it.

use std::borrow::Borrow;
use std::ffi::OsStr;
use std::fmt;
use std::ops::Deref;
use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

macro_rules! strings {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// Which of the types a string is.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Privacy { $($name,)* }

        impl Privacy {
            /// From the name by which serde and schemars know the type.
            pub fn of_type(name: &str) -> Option<Self> {
                match name {
                    $(stringify!($name) => Some(Self::$name),)*
                    _ => None,
                }
            }
        }

        $(
            $(#[$doc])*
            #[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
            pub struct $name(String);

            impl $name {
                // Not every type has a caller of this.
                #[allow(dead_code)]
                pub fn as_str(&self) -> &str { &self.0 }
            }

            impl Deref for $name {
                type Target = str;
                fn deref(&self) -> &str { &self.0 }
            }

            impl Borrow<str> for $name {
                fn borrow(&self) -> &str { &self.0 }
            }

            impl fmt::Display for $name {
                fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result { f.pad(&self.0) }
            }

            impl From<String> for $name {
                fn from(text: String) -> Self { Self(text) }
            }

            impl From<&str> for $name {
                fn from(text: &str) -> Self { Self(text.to_owned()) }
            }

            impl From<$name> for String {
                fn from(text: $name) -> Self { text.0 }
            }

            impl PartialEq<str> for $name {
                fn eq(&self, other: &str) -> bool { self.0 == other }
            }

            impl PartialEq<$name> for &str {
                fn eq(&self, other: &$name) -> bool { *self == other.0 }
            }

            impl FromIterator<char> for $name {
                fn from_iter<I: IntoIterator<Item = char>>(letters: I) -> Self { Self(letters.into_iter().collect()) }
            }

            impl PartialEq<&str> for $name {
                fn eq(&self, other: &&str) -> bool { self.0 == *other }
            }
        )*
    };
}

strings! {
    /// A path, or a search path's list of them.
    FilePath,
    /// The name of a person, machine, group, program, library or package.
    Name,
    /// A partition, feature or GPU type, alone or in a list or a constraint.
    SlurmName,
    /// The name of a function, or of a symbol version.
    Symbol,
    /// A version as its maker wrote it, who may have put any word in it.
    VersionText,
    /// A variable's value or a system's release, whose punctuation and numbers carry its meaning.
    Setting,
    /// The product name of a GPU or a processor.
    ModelName,
    /// A sentence that may quote anything.
    Message,
    /// Text that gpucheck chose from its own source, such as a driver call's name. It is never redacted.
    Public,
}

impl From<&Path> for FilePath {
    fn from(path: &Path) -> Self {
        Self(path.to_string_lossy().into_owned())
    }
}

impl AsRef<Path> for FilePath {
    fn as_ref(&self) -> &Path {
        self.0.as_ref()
    }
}

impl AsRef<OsStr> for FilePath {
    fn as_ref(&self) -> &OsStr {
        self.0.as_ref()
    }
}
