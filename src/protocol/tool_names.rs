//! The names of the built-in tools. Rules, roles and journals hold them, so they never change.

pub const READ_FILE: &str = "read_file";
pub const LIST_DIR: &str = "list_dir";
pub const FIND_FILES: &str = "find_files";
pub const GREP: &str = "grep";
pub const SEARCH: &str = "search_passages";
pub const OUTLINE: &str = "show_outline";
pub const QUERY_TABLES: &str = "query_tables";
pub const SAVE_QUERY: &str = "save_query";
pub const COMPARE_FILES: &str = "compare_files";
pub const READ_GIT: &str = "read_git";
pub const CALCULATE: &str = "calculate";
pub const WRITE_FILE: &str = "write_file";
pub const EDIT_FILE: &str = "edit_file";
pub const APPEND_FILE: &str = "append_file";
pub const REPLACE_ALL: &str = "replace_all";
pub const MOVE_FILE: &str = "move_file";
pub const COPY_FILE: &str = "copy_file";
pub const DELETE_FILE: &str = "delete_file";
pub const SHELL: &str = "shell";
pub const SHELL_JOB: &str = "shell_job";
/// What the journal calls a workflow's change. No model is offered it, and the rules are those of the tools that it stands for.
pub const APPLY_CHANGES: &str = "apply_changes";

/// Tools that show what is in files, as `read_file` and `grep` do. What closes one of those two closes these, and a
/// role that has one of those two has these.
pub const READERS: [&str; 5] = [SEARCH, OUTLINE, QUERY_TABLES, COMPARE_FILES, READ_GIT];

/// Tools that do nothing that a command can't. A capable model is told of them only once it has to do without the shell.
pub const STAND_INS: [&str; 9] =
    [LIST_DIR, OUTLINE, READ_GIT, CALCULATE, APPEND_FILE, REPLACE_ALL, MOVE_FILE, COPY_FILE, DELETE_FILE];
