//! The text in which the kernel describes an event's binary layout.

/// The most fields that an event is read with. The kernel's widest have about 50.
pub const MAX_FIELDS: usize = 128;

/// Where a field's bytes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Fixed,
    /// From its offset to the end of the event.
    Tail,
    /// The field holds a length and an offset from the event's start (`__data_loc`).
    Indirect,
    /// Likewise, with the offset counted from the field's end (`__rel_loc`).
    Relative,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Integer,
    Text,
    /// The address of a string in the kernel, which the printk table may hold.
    TextAddress,
    CodeAddress,
    /// Integers of that many bytes each.
    Array(usize),
}

#[derive(Clone, Debug)]
pub struct FieldFormat {
    pub name: String,
    pub offset: usize,
    pub size: usize,
    pub signed: bool,
    pub place: Place,
    pub content: Content,
}

#[derive(Clone, Debug, Default)]
pub struct EventFormat {
    pub name: String,
    pub id: u16,
    pub fields: Vec<FieldFormat>,
}

impl EventFormat {
    /// `long_size` is that of the recorded system, in bytes.
    pub fn parse(text: &[u8], long_size: usize) -> Self {
        let mut format = Self::default();
        for line in String::from_utf8_lossy(text).lines().take_while(|line| !line.starts_with("print fmt:")) {
            match line.trim().split_once(':') {
                Some(("name", name)) => name.trim().clone_into(&mut format.name),
                Some(("ID", id)) => format.id = id.trim().parse().unwrap_or(0),
                Some(("field" | "field special", field)) if format.fields.len() < MAX_FIELDS => {
                    format.fields.extend(FieldFormat::parse(field, long_size));
                }
                _ => {}
            }
        }
        format
    }

    /// The number of a description, found without parsing it. Files describe thousands of events and use a few.
    pub fn id_of(text: &[u8]) -> Option<u16> {
        let line = text.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(b"ID:"))?;
        str::from_utf8(line).ok()?.trim().parse().ok()
    }

    pub fn field(&self, name: &str) -> Option<&FieldFormat> {
        self.fields.iter().find(|field| field.name == name)
    }
}

impl FieldFormat {
    /// Reads `char comm[16]; offset:8; size:16; signed:0;`.
    fn parse(text: &str, long_size: usize) -> Option<Self> {
        let (declaration, properties) = text.split_once(';')?;
        let property = |name: &str| {
            let value = properties.split(';').find_map(|property| property.trim().strip_prefix(name))?;
            value.trim().parse::<u16>().ok().map(usize::from)
        };
        let (offset, size) = (property("offset:")?, property("size:")?);
        let declaration = declaration.trim();
        let (declaration, count) = match declaration.strip_suffix(']').and_then(|rest| rest.rsplit_once('[')) {
            Some((declaration, count)) => (declaration, Some(count)),
            None => (declaration, None),
        };
        let (kind, name) = declaration.split_at(declaration.rfind([' ', '*', ']'])? + 1);
        let place = match size {
            _ if kind.starts_with("__data_loc") => Place::Indirect,
            _ if kind.starts_with("__rel_loc") => Place::Relative,
            0 => Place::Tail,
            _ => Place::Fixed,
        };
        let has_word = |word: &str| kind.split([' ', '[', '*']).any(|part| part == word);
        let is_pointer = kind.contains('*');
        let is_text = has_word("char") && !has_word("unsigned");
        let content = match count {
            None if place == Place::Fixed && matches!(size, 1 | 2 | 4 | 8) => match name {
                _ if is_text && is_pointer => Content::TextAddress,
                "ip" | "parent_ip" | "caller" | "call_site" | "func" | "function" if size >= 4 => Content::CodeAddress,
                _ => Content::Integer,
            },
            _ if is_text && !is_pointer => Content::Text,
            _ => Content::Array(match count.and_then(|count| size.checked_div(count.parse().ok()?)) {
                Some(item_size @ (1 | 2 | 4 | 8)) => item_size,
                _ if kind.contains("64") || kind.contains("long long") => 8,
                _ if has_word("long") || is_pointer => long_size,
                _ if kind.contains("32") || has_word("int") => 4,
                _ if kind.contains("16") || has_word("short") => 2,
                _ => 1,
            }),
        };
        // Kernels before 2.6.33 do not state the sign.
        let signed = property("signed:").map_or(!kind.starts_with('u') && !is_pointer, |signed| signed != 0);
        Some(Self { name: name.to_owned(), offset, size, signed, place, content })
    }
}
