//! Compiles the two C files. Both exist to call `setjmp`, which Rust cannot.

const JPEG: &str = "src/image/decode/jpeg/libjpeg.c";
const BUS_ERROR: &str = "src/runtime/bus_error.c";

fn main() {
    println!("cargo:rerun-if-changed={JPEG}");
    let headers = std::env::var("DEP_TURBOJPEG_INCLUDE").unwrap_or_default();
    cc::Build::new()
        .file(JPEG)
        .includes(headers.split(',').filter(|path| !path.is_empty()))
        .compile("stoker_libjpeg");

    println!("cargo:rerun-if-changed={BUS_ERROR}");
    if std::env::var_os("CARGO_CFG_UNIX").is_some() {
        cc::Build::new()
            .file(BUS_ERROR)
            // A panic may unwind through it.
            .flag("-fexceptions")
            .compile("stoker_bus_error");
    }
}
