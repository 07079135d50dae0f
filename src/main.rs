#[global_allocator]
static ALLOCATOR: sconce::Allocator = sconce::Allocator;

fn main() -> std::process::ExitCode {
    sconce::command_line()
}
