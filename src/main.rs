fn main() -> std::process::ExitCode {
    skillrace::main()
}
