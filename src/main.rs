fn main() -> std::process::ExitCode {
    sconce::command_line()
}
