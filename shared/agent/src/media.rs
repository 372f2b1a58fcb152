//! Making an image or a PDF into what every provider takes, within bounded memory.

use std::io::Cursor;

use image::{
    DynamicImage, GrayImage, ImageDecoder, ImageError, ImageFormat, ImageReader, Limits, RgbImage,
    codecs::jpeg::JpegEncoder, metadata::Orientation,
};
use jpeg_decoder::{CodingProcess, ImageInfo, PixelFormat};
use myelin_domain::{
    content::{MediaKind, PDF},
    limits::{IMAGE_FILE_BYTES, MIB, PDF_BYTES},
};
use tokio::sync::Semaphore;

/// Anthropic takes no more once a request has over twenty images.
const LONGEST_SIDE: u32 = 2000;
/// Its base64 stays under the 4 MB that the strictest providers take.
const SENT_BYTES: usize = 3_000_000;
/// A third of the worker's memory on AWS.
const DECODED_BYTES: u64 = 64 * MIB as u64;
/// A progressive JPEG is held whole while it is scaled, at up to six bytes a pixel.
const PROGRESSIVE_PIXELS: u64 = 8_400_000;
const JPEG_QUALITIES: [u8; 3] = [85, 60, 30];

/// One at a time, so that the bound on memory holds for the process.
static DECODING: Semaphore = Semaphore::const_new(1);

pub struct Prepared {
    pub mime_type: &'static str,
    pub bytes: Vec<u8>,
}

/// Lets a caller refuse a file before it fetches it. The error completes "It is not shown, since".
pub fn check_size(kind: MediaKind, bytes: u64) -> Result<(), String> {
    let limit = match kind {
        MediaKind::Image => IMAGE_FILE_BYTES,
        MediaKind::Pdf => PDF_BYTES,
    };
    if bytes > limit as u64 {
        return Err(format!("it is larger than {} MiB", limit / MIB));
    }
    Ok(())
}

/// An image comes out as a sound PNG or JPEG, upright and within the limits. The error completes "It
/// is not shown, since".
pub async fn prepare(bytes: Vec<u8>) -> Result<Prepared, String> {
    let kind = MediaKind::of(&bytes).ok_or("it is neither an image nor a PDF")?;
    check_size(kind, bytes.len() as u64)?;
    if kind == MediaKind::Pdf {
        return Ok(Prepared {
            mime_type: PDF,
            bytes,
        });
    }
    let permit = DECODING.acquire().await;
    let work = tokio::task::spawn_blocking(move || {
        let _permit = permit;
        fit(bytes)
    });
    match work.await {
        Ok(Ok(prepared)) => Ok(prepared),
        Ok(Err(ImageError::Limits(_))) => Err(format!(
            "decoding it would take more than {} MiB; a smaller copy can be shown",
            DECODED_BYTES / MIB as u64
        )),
        Ok(Err(_)) | Err(_) => Err("it is damaged, or of a kind that cannot be read".to_owned()),
    }
}

fn fit(bytes: Vec<u8>) -> Result<Prepared, ImageError> {
    let format = image::guess_format(&bytes)?;
    let mut limits = Limits::default();
    limits.max_alloc = Some(DECODED_BYTES);
    let mut reader = ImageReader::with_format(Cursor::new(&bytes), format);
    reader.limits(limits.clone());
    let mut decoder = reader.into_decoder()?;
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let (width, height) = decoder.dimensions();
    let is_small = width.max(height) <= LONGEST_SIDE;

    let jpeg = (format == ImageFormat::Jpeg)
        .then(|| jpeg_info(&bytes))
        .flatten();
    let is_progressive =
        jpeg.is_some_and(|info| info.coding_process != CodingProcess::DctSequential);
    let is_cmyk = jpeg.is_some_and(|info| info.pixel_format == PixelFormat::CMYK32);
    let is_reducible = jpeg.is_some()
        && !is_cmyk
        && (!is_progressive || u64::from(width) * u64::from(height) <= PROGRESSIVE_PIXELS);

    // Even one that is sent as it is gets decoded: a provider refuses a whole request over a broken image.
    let reduced = (is_reducible && !is_small).then(|| reduced_jpeg(&bytes));
    let mut picture = match reduced.flatten() {
        Some(picture) => picture,
        None => {
            // A progressive JPEG's decoder also holds two bytes for each sample.
            let copies = if is_progressive { 3 } else { 1 };
            limits.reserve(decoder.total_bytes() * copies)?;
            DynamicImage::from_decoder(decoder)?
        }
    };
    let is_usual =
        matches!(format, ImageFormat::Png | ImageFormat::Jpeg) && !is_cmyk && !is_deep(&picture);
    if is_usual && is_small && bytes.len() <= SENT_BYTES && orientation == Orientation::NoTransforms
    {
        return Ok(Prepared {
            mime_type: format.to_mime_type(),
            bytes: bytes.clone(),
        });
    }
    if picture.width().max(picture.height()) > LONGEST_SIDE {
        picture = picture.thumbnail(LONGEST_SIDE, LONGEST_SIDE);
    }
    if is_deep(&picture) {
        picture = picture.into_rgba8().into();
    }
    picture.apply_orientation(orientation);
    encode(picture, format)
}

/// Whether it has more than eight bits to a channel, which some servers misread.
fn is_deep(picture: &DynamicImage) -> bool {
    picture.color().bytes_per_pixel() > picture.color().channel_count()
}

fn jpeg_info(bytes: &[u8]) -> Option<ImageInfo> {
    let mut decoder = jpeg_decoder::Decoder::new(bytes);
    decoder.read_info().ok()?;
    decoder.info()
}

/// Decodes a photograph at a half, a quarter or an eighth of its size, which a camera's 48
/// megapixels need. `None` if even that would take too much memory.
fn reduced_jpeg(bytes: &[u8]) -> Option<DynamicImage> {
    let mut decoder = jpeg_decoder::Decoder::new(bytes);
    decoder.read_info().ok()?;
    let info = decoder.info()?;

    // Asking for a little less lets a side of just under 4,000 pixels be halved too.
    let side = (LONGEST_SIDE * 3 / 4) as u16;
    let (width, height) = decoder.scale(side, side).ok()?;
    let (width, height) = (u32::from(width), u32::from(height));
    // The decoder holds each pixel twice.
    if u64::from(width) * u64::from(height) * 6 > DECODED_BYTES {
        return None;
    }
    let samples = decoder.decode().ok()?;
    match info.pixel_format {
        PixelFormat::RGB24 => RgbImage::from_raw(width, height, samples).map(Into::into),
        PixelFormat::L8 => GrayImage::from_raw(width, height, samples).map(Into::into),
        PixelFormat::L16 | PixelFormat::CMYK32 => None,
    }
}

/// PNG keeps the text of a screenshot sharp, so JPEG is only for photographs and what is too heavy.
fn encode(picture: DynamicImage, original: ImageFormat) -> Result<Prepared, ImageError> {
    let mut bytes = Vec::new();
    if original != ImageFormat::Jpeg {
        picture.write_to(Cursor::new(&mut bytes), ImageFormat::Png)?;
        if bytes.len() <= SENT_BYTES {
            return Ok(Prepared {
                mime_type: "image/png",
                bytes,
            });
        }
    }
    let opaque = on_white(picture);
    for quality in JPEG_QUALITIES {
        bytes.clear();
        opaque.write_with_encoder(JpegEncoder::new_with_quality(&mut bytes, quality))?;
        if bytes.len() <= SENT_BYTES {
            break;
        }
    }
    Ok(Prepared {
        mime_type: "image/jpeg",
        bytes,
    })
}

/// Merely dropping the transparency would put black text on black.
fn on_white(picture: DynamicImage) -> DynamicImage {
    if !picture.color().has_alpha() {
        return picture.into_rgb8().into();
    }
    let mut pixels = picture.into_rgba8();
    for pixel in pixels.pixels_mut() {
        let alpha = u16::from(pixel[3]);
        for channel in &mut pixel.0[..3] {
            *channel = 255 - (u16::from(255 - *channel) * alpha / 255) as u8;
        }
    }
    DynamicImage::from(pixels).into_rgb8().into()
}
