//! Renders chat templates with minijinja, set up as transformers sets up Python's Jinja.

use std::ffi::{c_char, CStr, CString};
use std::sync::LazyLock;

use minijinja::value::{Kwargs, ValueKind};
use minijinja::{filters, Environment, Error, ErrorKind, State, Value};
use minijinja_contrib::pycompat;

#[derive(serde::Deserialize)]
struct Request {
    source: String,
    variables: Value,
}

/// Takes a Request as JSON, and returns {"text"} or {"error"}, which the caller frees.
///
/// # Safety
/// The request must be a C string.
#[no_mangle]
pub unsafe extern "C" fn forage_render_template(request: *const c_char) -> *mut c_char {
    let request = CStr::from_ptr(request).to_bytes();
    let rendered = std::panic::catch_unwind(|| render(request));
    let reply = match rendered.unwrap_or_else(|_| Err("the template engine failed".into())) {
        Ok(text) => serde_json::json!({ "text": text }),
        Err(error) => serde_json::json!({ "error": error }),
    };
    let reply = CString::new(reply.to_string()).unwrap_or_default(); // JSON holds no NUL
    libc::strdup(reply.as_ptr())
}

fn render(request: &[u8]) -> Result<String, String> {
    let request: Request = serde_json::from_slice(request).map_err(|error| error.to_string())?;
    let rendered = ENVIRONMENT.render_named_str("template", &request.source, request.variables);
    rendered.map_err(|error| error.to_string())
}

/// It has no loader, so a template can include no file.
static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_trim_blocks(true);
    environment.set_lstrip_blocks(true);
    environment.set_unknown_method_callback(method);
    environment.add_function("raise_exception", raise_exception);
    environment.add_function("strftime_now", strftime_now);
    environment.add_filter("tojson", to_json);

    // minijinja's own differ from Python's.
    environment.add_filter("trim", trim);
    environment.add_filter("length", length);
    environment.add_filter("count", length);
    environment.add_test("iterable", |value: &Value| !value.is_none() && value.try_iter().is_ok());
    environment.add_test("sequence", |value: &Value| {
        matches!(value.kind(), ValueKind::Seq | ValueKind::String | ValueKind::Map | ValueKind::Undefined)
    });
    environment
});

fn raise_exception(message: String) -> Result<String, Error> {
    Err(Error::new(ErrorKind::InvalidOperation, message))
}

fn strftime_now(format: String) -> Result<String, Error> {
    let format = CString::new(format).map_err(|_| Error::new(ErrorKind::InvalidOperation, "the format holds a NUL"))?;
    let mut text = [0u8; 1024];
    // The time is plain data, and strftime is told the size of the buffer.
    let length = unsafe {
        let mut now = std::mem::zeroed();
        libc::localtime_r(&libc::time(std::ptr::null_mut()), &mut now);
        libc::strftime(text.as_mut_ptr().cast(), text.len(), format.as_ptr(), &now)
    };
    Ok(String::from_utf8_lossy(&text[..length]).into_owned())
}

/// Python counts four more control characters as space than Rust.
fn is_space(c: char) -> bool {
    c.is_whitespace() || ('\x1c'..='\x1f').contains(&c)
}

fn trim(value: &Value, characters: Option<String>) -> String {
    let is_trimmed = |c: char| characters.as_ref().map_or(is_space(c), |given| given.contains(c));
    value.to_string().trim_matches(is_trimmed).to_string()
}

fn length(value: &Value) -> Result<usize, Error> {
    if value.is_undefined() {
        return Ok(0);
    }
    filters::length(value)
}

fn method(state: &State, value: &Value, name: &str, arguments: &[Value]) -> Result<Value, Error> {
    match (value.as_str(), name, arguments) {
        (Some(text), "strip", []) => Ok(text.trim_matches(is_space).into()),
        (Some(text), "lstrip", []) => Ok(text.trim_start_matches(is_space).into()),
        (Some(text), "rstrip", []) => Ok(text.trim_end_matches(is_space).into()),
        (Some(text), "find" | "rfind", _) => {
            // pycompat counts bytes, where Python and slices count characters.
            let offset = pycompat::unknown_method_callback(state, value, name, arguments)?;
            Ok(offset.as_usize().map_or(offset, |bytes| text[..bytes].chars().count().into()))
        }
        _ => pycompat::unknown_method_callback(state, value, name, arguments),
    }
}

/// Python's json.dumps. Any other spacing, order or escaping would change the tokens.
fn to_json(value: &Value, options: Kwargs) -> Result<String, Error> {
    let indent: Option<usize> = options.get("indent")?;
    let separators: Option<Vec<String>> = options.get("separators")?;
    let (comma, colon) = match separators.as_deref() {
        Some([comma, colon]) => (comma.clone(), colon.clone()),
        _ if indent.is_some() => (",".into(), ": ".into()),
        _ => (", ".into(), ": ".into()),
    };
    let style = Style {
        indent: indent.map(|width| " ".repeat(width.min(100))),
        comma,
        colon,
        sorts_keys: options.get::<Option<bool>>("sort_keys")? == Some(true),
        is_ascii: options.get::<Option<bool>>("ensure_ascii")? == Some(true),
    };
    options.assert_all_used()?;
    style.dump(value)
}

struct Style {
    indent: Option<String>,
    comma: String,
    colon: String,
    sorts_keys: bool,
    is_ascii: bool,
}

impl Style {
    fn dump(&self, value: &Value) -> Result<String, Error> {
        let mut items = Vec::new();
        match value.kind() {
            ValueKind::None => Ok("null".into()),
            ValueKind::Bool => Ok(value.is_true().to_string()),
            ValueKind::Number => Ok(value.to_string()),
            ValueKind::String => Ok(self.quote(&value.to_string())),
            ValueKind::Seq | ValueKind::Iterable => {
                for item in value.try_iter()? {
                    items.push(self.dump(&item)?);
                }
                Ok(format!("[{}]", self.join(&items)))
            }
            ValueKind::Map => {
                let mut keys: Vec<Value> = value.try_iter()?.collect();
                if self.sorts_keys {
                    keys.sort();
                }
                for key in keys {
                    items.push(self.quote(&key.to_string()) + &self.colon + &self.dump(&value.get_item(&key)?)?);
                }
                Ok(format!("{{{}}}", self.join(&items)))
            }
            kind => Err(Error::new(ErrorKind::InvalidOperation, format!("{kind} cannot be written as JSON"))),
        }
    }

    fn join(&self, items: &[String]) -> String {
        match &self.indent {
            Some(indent) if !items.is_empty() => {
                let lines = format!("\n{}", items.join(&format!("{}\n", self.comma)));
                lines.replace('\n', &format!("\n{indent}")) + "\n"
            }
            _ => items.join(&self.comma),
        }
    }

    fn quote(&self, text: &str) -> String {
        let quoted = serde_json::Value::from(text).to_string();
        if !self.is_ascii {
            return quoted;
        }
        let escape = |unit: u16| if unit < 0x7f { char::from(unit as u8).to_string() } else { format!("\\u{unit:04x}") };
        quoted.encode_utf16().map(escape).collect()
    }
}
