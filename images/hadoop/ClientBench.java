import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.LongBuffer;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;

/** Hadoop's own client, for the benchmark: it takes the arguments of deploy/bench/programs/connector.py. */
public class ClientBench {
    public static void main(String[] arguments) throws Exception {
        Path path = new Path(arguments[1]);
        long size = Long.parseLong(arguments[2]);
        byte[] buffer = new byte[Integer.parseInt(arguments[3])];
        FileSystem fs = path.getFileSystem(new Configuration());
        double least = Double.MAX_VALUE;
        for (int tries = Integer.parseInt(arguments[4]); tries > 0; tries--) {
            least = Math.min(least, seconds(fs, path, size, buffer, arguments[0].equals("java-write")));
        }
        System.out.println("{\"seconds\": " + least + "}");
    }

    static double seconds(FileSystem fs, Path path, long size, byte[] buffer, boolean writing) throws Exception {
        LongBuffer counters = ByteBuffer.wrap(buffer).order(ByteOrder.LITTLE_ENDIAN).asLongBuffer();
        if (writing) {
            fs.delete(path, false);
        } else {
            fs.getFileStatus(path);
        }

        long began = System.nanoTime();
        if (writing) {
            try (FSDataOutputStream file = fs.create(path, (short) 1)) {
                for (long offset = 0; offset < size; offset += buffer.length) {
                    file.write(buffer, 0, (int) Math.min(buffer.length, size - offset));
                }
            }
        } else {
            try (FSDataInputStream file = fs.open(path)) {
                for (long offset = 0; offset < size; offset += buffer.length) {
                    file.readFully(buffer, 0, (int) Math.min(buffer.length, size - offset));
                    if (counters.get(0) != offset / 8) throw new IllegalStateException("wrong bytes at " + offset);
                }
            }
        }
        double seconds = (System.nanoTime() - began) / 1e9;
        if (fs.getFileStatus(path).getLen() != size) throw new IllegalStateException("some bytes are missing");
        return seconds;
    }
}
