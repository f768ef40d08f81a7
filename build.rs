//! Compiles the C side of the JPEG decoder against the headers of the bundled libjpeg-turbo.

const SHIM: &str = "src/image/decode/jpeg/libjpeg.c";

fn main() {
    println!("cargo:rerun-if-changed={SHIM}");
    let headers = std::env::var("DEP_TURBOJPEG_INCLUDE").unwrap_or_default();
    cc::Build::new()
        .file(SHIM)
        .includes(headers.split(',').filter(|path| !path.is_empty()))
        .compile("stoker_libjpeg");
}
