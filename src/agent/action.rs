//! What a goal asks for, as the model labels it, and the tools that suit that.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Find,
    Explain,
    List,
    Count,
    Calculate,
    /// General knowledge, unless the workspace has something on it.
    Recall,
    Chat,
    Run,
    Edit,
    Append,
    Replace,
    Create,
    Rename,
    Move,
    Copy,
    Delete,
    /// An external tool. The harness decides this, not a label.
    Use,
}

/// As the brief in `questions.toml` spells them.
pub const LABELS: [(&str, Action); 18] = [
    ("find", Action::Find),
    ("explain", Action::Explain),
    ("list", Action::List),
    ("count", Action::Count),
    ("calculate", Action::Calculate),
    ("general knowledge", Action::Recall),
    ("chat", Action::Chat),
    ("run", Action::Run),
    ("edit text", Action::Edit),
    ("delete text", Action::Edit),
    ("append text", Action::Append),
    ("rename symbol", Action::Replace),
    ("create file", Action::Create),
    ("copy text", Action::Create),
    ("rename file", Action::Rename),
    ("move file", Action::Move),
    ("copy file", Action::Copy),
    ("delete file", Action::Delete),
];

impl Action {
    pub fn is_change(self) -> bool {
        self.arranges() || matches!(self, Self::Edit | Self::Append | Self::Replace | Self::Create)
    }

    pub fn needs_evidence(self) -> bool {
        !matches!(self, Self::Recall | Self::Chat)
    }

    /// Whether it handles files whole, without regard to what is in them.
    pub fn arranges(self) -> bool {
        matches!(self, Self::Rename | Self::Move | Self::Copy | Self::Delete)
    }

    /// The tools that are offered until one of them fails.
    pub fn tools(self) -> &'static [&'static str] {
        match self {
            Self::Find | Self::Explain | Self::List | Self::Recall | Self::Chat => {
                &["read_file", "grep", "find_files", "list_dir"]
            }
            Self::Count => &["read_file", "grep", "find_files", "list_dir", "shell"],
            Self::Calculate => &["read_file", "grep", "calculate"],
            Self::Run => &["read_file", "find_files", "list_dir", "shell"],
            Self::Edit => &["read_file", "grep", "edit_file", "write_file"],
            Self::Append => &["read_file", "append_file"],
            Self::Replace => &["grep", "replace_all"],
            Self::Create => &["read_file", "grep", "calculate", "write_file"],
            Self::Rename | Self::Move => &["find_files", "move_file"],
            Self::Copy => &["find_files", "copy_file"],
            Self::Delete => &["find_files", "delete_file"],
            Self::Use => &[],
        }
    }

    /// The tools of which the first step must call one, if it must.
    pub fn opening(self, names_a_file: bool) -> Option<&'static [&'static str]> {
        match (self, names_a_file) {
            (Self::Count, _) => Some(&["shell"]),
            (Self::Calculate, true) => Some(&["calculate"]),
            (Self::Run, true) => Some(&["shell"]),
            (Self::Rename | Self::Move, true) => Some(&["move_file"]),
            (Self::Copy, true) => Some(&["copy_file"]),
            _ => None,
        }
    }
}
